---
# A recipe's `vars` replace these.
example_greeting: Baked by bakery
