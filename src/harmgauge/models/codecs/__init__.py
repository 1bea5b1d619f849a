"""A file for each wire format, shared by live calls, functions' return values, logs and batches.

A codec only says what was sent and what came. `models/replies.py` makes a `Reply` of that, and
`models/failures.py` reads errors, whose shapes gateways mix freely.
"""
