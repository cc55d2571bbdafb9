"""Emails and support tickets with their right values. All are model-written and model-labelled.

No prompt was tuned on these.
"""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal


def described(kind, description):
    return Annotated[kind, {"description": description}]


@dataclass
class Booking:
    guest: described(str, "The full name of the person who will stay")
    city: described(str, "The city of the hotel")
    arrival: described(date, "The day of arrival")
    nights: described(int, "How many nights")
    room: Literal["single", "double", "suite"]


EMAILS = {
    "Hello, I would like a double room in Porto from 14 March 2027 for three nights. "
    "Regards, Ines Calder": ("Ines Calder", "Porto", "2027-03-14", 3, "double"),
    "Please book a suite at your Vienna hotel for my manager, Tobias Renn. He arrives on "
    "June 2, 2027 and stays 5 nights. "
    "Thanks, Ola": ("Tobias Renn", "Vienna", "2027-06-02", 5, "suite"),
    "This is Priya Anand. I fly from Delhi to Toronto on 2027-09-30 and need a single room "
    "there for one night.": ("Priya Anand", "Toronto", "2027-09-30", 1, "single"),
    "Subject: Ghent\nTwo nights, single, arriving 1 December 2027. The name is Marc Delorme, "
    "phone 555-0177.": ("Marc Delorme", "Ghent", "2027-12-01", 2, "single"),
    "Hi! We loved the suite last year, but a double will do this time. Seven nights in Kyoto "
    "from April 18th, 2028. Hana Whitlock": ("Hana Whitlock", "Kyoto", "2028-04-18", 7, "double"),
    "Guest: Samuel Okoro. Room: suite. Hotel: Nairobi. Check-in: 23 Aug 2027. Length of stay: "
    "12 nights. Paid on 4 May 2027.": ("Samuel Okoro", "Nairobi", "2027-08-23", 12, "suite"),
    "Dear team, could Lucia Ferrante have a single room in Turin? She comes on the 9th of "
    "February 2027 and leaves on the 13th.": ("Lucia Ferrante", "Turin", "2027-02-09", 4, "single"),
    "yo its dan from accounts. need a double in Austin for Greg Halvorsen, 6 nights starting "
    "Oct 5 2027, thx": ("Greg Halvorsen", "Austin", "2027-10-05", 6, "double"),
}  # fmt: skip

LABELS = {
    "billing": "Charges, invoices and refunds",
    "bug report": "Something does not work",
    "feature request": "A wish for something new",
    "account access": "Signing in and passwords",
    "account closure": "The customer wants to leave",
}
TICKETS = {
    "You took 40 euros from my card, but the plan costs 20.": "billing",
    "The export button does nothing when I click it.": "bug report",
    "It would be lovely to have a dark theme.": "feature request",
    "I forgot my password and the reset mail never comes.": "account access",
    "Please delete my profile and all my data for good.": "account closure",
    "Can I get a receipt with our VAT number on it?": "billing",
    "Since the update, the app crashes as soon as I open a photo.": "bug report",
    "Any chance that you could add a calendar view?": "feature request",
    "I changed phones, and now I cannot get past the two-step code.": "account access",
    "We are moving to another provider, so end our membership.": "account closure",
    "I want my money back for December.": "billing",
    "Charts show last week's numbers even after a reload.": "bug report",
    "I wish I could share a folder with guests.": "feature request",
    "It says that I am locked out after too many tries.": "account access",
    "How do I shut my account down?": "account closure",
}
