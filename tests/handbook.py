"""Documents and questions for the tests of `Index`. The answers are model-labelled."""

DOCUMENTS = {
    "leave.md": "# Leave policy\n\nEmployees get twenty-five days of paid annual holiday. "
    "Requests go to a line manager at least two weeks ahead.",
    "network.txt": "Guest wifi password: heron-42.",
    "welcome.txt": "This is the place where the team is at its best. What is the secret? It is the "
    "people, and it is the way that the work is shared.",
    "printer.md": "# Printer\n\nThe machine on the second floor takes A4 and A3 paper, and staples "
    "up to fifty sheets. Error ZX-4471 means that the toner cartridge is loose.",
    "scanner.md": "Error ZX-4417 means that the lid is open. Error ZX-7144 means a jam.",
    "travel.md": "Train tickets and hotel bills are paid back within ten days, given a receipt.",
    "shipping.md": "Parcels leave the warehouse on working days, and arrive three days later.",
    "health.md": "If you are unwell, stay at home and phone before nine. A doctor's note is needed "
    "from the fourth day.",
    "people.md": "Ingrid Okonkwo keeps the keys to the archive and orders the stationery.",
    "parking.md": "Cars go in the garage under the building. Bicycles have a rack in the yard.",
    "kitchen.md": "The fridge is emptied on Fridays. Coffee and fruit are free.",
    "buero.txt": "Das Passwort für den Tresor lautet Kranich.",
    "gruss.txt": "Was ist das? Das ist das, was das Team ist, und das ist gut so.",
    "bangong.txt": "会议室在三楼，使用前请先预约。无线网络的密码每月更换一次。",
    "shitang.txt": "食堂每天中午十二点开门，周末不营业。这是什么时候定的，没有人知道。",
}
QUESTIONS = {
    "vacation": "leave.md",
    "How many vacation days do I get?": "leave.md",
    "What is the password?": "network.txt",
    "ZX-4471": "printer.md",
    "What does error ZX-4471 mean?": "printer.md",
    "reimbursement of expenses": "travel.md",
    "I have the flu, what should I do?": "health.md",
    "Who is Okonkwo?": "people.md",
    "Where can I put my bike?": "parking.md",
    "Was ist das Passwort?": "buero.txt",
    "密码是什么": "bangong.txt",
}
