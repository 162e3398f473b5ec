"""Decides which names are hidden, and sees to it that no agent can show one.

`RootRules` holds what Locum's own settings say, and `ProjectRules` what the project's rule files add. A rule file is
an ignore file, or a settings file with deny rules. Before an agent changes one, `RuleWatch` has its text kept in
`EarlierRules`, and every kept text goes on hiding what it hid.
"""
