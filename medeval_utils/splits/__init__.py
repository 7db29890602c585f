"""Who trains and who is tested, and the audit that checks it."""
