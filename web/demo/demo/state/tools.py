"""The demo's tools. They run on this device."""

import datetime

from demo.state.calculator import calculate


def add_days(days: int, date: str = "today") -> str:
    """Find the date some days after a date (YYYY-MM-DD or today). Negative days go back."""
    try:
        is_today = date.strip().lower() == "today"
        start = datetime.date.today() if is_today else datetime.date.fromisoformat(date)
        return f"{start + datetime.timedelta(days):%A %Y-%m-%d}"
    except ValueError:
        raise ValueError(f"{date} is not a date of the form YYYY-MM-DD.") from None
    except OverflowError:
        raise ValueError("That date is outside the years 1 to 9999.") from None


TOOLS = {function.__name__: function for function in (calculate, add_days)}
