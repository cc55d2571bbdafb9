"""Everyday tools and questions for them. What a right answer holds is model-labelled."""


def get_weather(city: str):
    """Look up today's weather in a city."""
    return {"temperature_c": 7 + len(city), "sky": "foggy"}


def find_order(order_id: str):
    """Look up the status of a customer's order."""
    return f"Order {order_id} was shipped by Parcelhawk and arrives on Thursday."


def find_contact(name: str):
    """Look up a person's phone number and home city in the address book."""
    return {"name": name, "phone": "555-0142", "city": "Tromso"}


def convert_currency(amount: float, source: str, target: str):
    """Convert an amount of money from one currency to another."""
    return f"{amount * 1.25:g} {target}"


TOOLS = [get_weather, find_order, find_contact, convert_currency]

NO_TOOL = {
    "What is the capital of Japan?": "tokyo",
    "Who wrote Hamlet?": "shakespeare",
    "Hello! How are you?": "help|well|fine|good|great|hello",
    "Translate 'thank you' into French.": "merci",
    "How many legs does a spider have?": "8|eight",
    "Which planet is the largest?": "jupiter",
    "Why does it rain?": "water|vapor|cloud",
    "What is the currency of Mexico called?": "peso",
    "Write a Python function that adds two numbers.": "def ",
    "What is 12 plus 30?": "42",
    "Give me a word that means the opposite of cold.": "hot|warm",
    "What gas do plants take in?": "carbon dioxide|co2",
}
"""No tool fits. Each has a pattern that a right answer matches."""

ONE_STEP = {
    "What is the weather in Lisbon?": "13|fog",
    "How warm is it in Nairobi today?": "14",
    "Is it sunny in Oslo?": "fog",
    "Where is my order A-771?": "parcelhawk|thursday",
    "When will order 5520 arrive?": "thursday",
    "Who is delivering order Z9?": "parcelhawk",
    "What is the dentist's phone number?": "555-0142",
    "Which city does my landlord live in? Check the address book.": "tromso",
    "How much is 80 euros in dollars?": "100",
    "Convert 12 GBP to CHF.": "15",
    "Compare the temperature in Rome and Helsinki.": "(?s)(?=.*11)(?=.*15)",
    "Look up orders 11 and 12. When do they come?": "thursday",
}
"""A right answer holds something that only a tool's result has."""
