"""Find credentials and e-mail addresses in text, and recognise fields that hold a credential.

Every pattern is anchored at the start of a word and has bounded or possessive repeats, so the time
is linear in the length of the text.
"""
