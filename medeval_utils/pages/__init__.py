"""Self-contained HTML: no script, font, style or picture comes from the network."""
