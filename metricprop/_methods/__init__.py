"""The built-in parts, which `_plugins/builtin.py` registers as any plugin's are."""
