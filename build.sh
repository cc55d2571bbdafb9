#!/usr/bin/env bash
# Sets up .venv, then runs one of: test, quick, bench, fuzz, docs, wheel, or any `unbraid` command.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
bin=$root/.venv/bin

# Installs the package with these extras, unless that is done and nothing it depends on changed.
setup() {
  local stamp=$root/.venv/installed-$1 state
  state="$root $(cat "$root/pyproject.toml" "$root/web/package-lock.json" | cksum)"
  if [[ -f $root/web/vendor/wllama.wasm && $(cat "$stamp" 2>/dev/null) == "$state" ]]; then return; fi
  command -v npm >/dev/null || { echo "build.sh: npm is needed and was not found." >&2; exit 1; }
  "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "build.sh: Python 3.11 or later is needed; set PYTHON.")'
  echo "Setting up .venv..." >&2
  [[ -x $bin/python ]] || "${PYTHON:-python3}" -m venv "$root/.venv"
  "$bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root[$1]" >&2
  echo "$state" >"$stamp"
}

command=${1:---help}
case $command in
  test | quick | bench | fuzz | docs | wheel) shift; cd "$root" ;;
esac
case $command in
  test)
    # The large tests run one at a time, so that a model has every core, and several threads.
    if [[ " $* " == *" --large "* ]]; then extras=,large workers=0; else extras= workers=2; fi
    setup "site,dev,docs$extras"
    "$bin/ruff" check .
    "$bin/ruff" format --check .
    "$bin/mypy"
    "$bin/lint-imports"
    "$bin/python" tests/prepare.py
    exec "$bin/pytest" --numprocesses "$workers" --dist worksteal "$@"
    ;;
  quick) setup site,dev; exec "$bin/pytest" tests/quick "$@" ;;
  bench) setup site,dev,bench; exec "$bin/python" tests/benchmarks/run.py "$@" ;;
  fuzz) setup site,dev; PYTHONPATH=tests exec "$bin/python" tests/fuzz.py "$@" ;;
  docs) setup site,docs; exec "$bin/python" docs/generate.py "$@" ;;
  wheel) setup site; "$bin/python" -m build --quiet --outdir dist . >&2 && ls dist/*.tar.gz dist/*.whl ;;
  *) setup site; exec "$bin/unbraid" "${@:---help}" ;;
esac
