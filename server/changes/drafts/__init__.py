"""Makes a draft's working copy: lists what fits, copies it, and lays the draft's unapplied changes over it."""
