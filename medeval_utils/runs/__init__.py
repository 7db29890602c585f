"""Running a notebook: its parameters, its data, its kernel and its results folder."""
