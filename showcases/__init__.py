"""Demonstrations with real agents. Each checks what it prints, and fails if it is not so."""
