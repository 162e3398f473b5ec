"""Puts an agent's answer together from what it streams, and from its own records.

Start with `AnswerReader` in reader.py, which fills in an `Answer`. A provider's fault makes the model try again:
signs.py and record_reader.py find out that it did, and attempts.py joins the attempts into one message.
"""
