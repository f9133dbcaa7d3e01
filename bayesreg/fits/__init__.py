"""The results that users hold: records, with the verbs of the layers below."""
