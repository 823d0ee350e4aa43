"""The demo: a small diagnostic assistant that works by rule, in a healthy and a faulty version."""
