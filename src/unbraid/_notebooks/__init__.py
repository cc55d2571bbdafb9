"""What JupyterLite and marimo show: a reply, and the progress of a load."""
