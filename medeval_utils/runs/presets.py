"""Which preset applies, and the settings that follow from it."""

from typing import Any

from medeval_utils.errors import UserError

PRESETS = ("quick", "standard", "paper")
SMALLEST_SIZE = 32


def choose_preset(preset: str | None, synthetic: bool = False) -> str:
    if preset is None:
        return "quick" if synthetic else "standard"
    if preset not in PRESETS:
        raise UserError(f"preset '{preset}' is unknown. Choose {', '.join(PRESETS)}.")
    return preset


def _is_too_small(name: str, value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    if name == "size":
        return value < SMALLEST_SIZE
    return value < (1 if isinstance(value, int) else 0)  # whole numbers count something


def settings_for(
    presets: dict[str, dict[str, Any]], preset: str, synthetic: bool, overrides: dict[str, Any]
) -> dict[str, Any]:
    """`standard`, changed by the preset, by `phantom` on phantoms, and by overrides but None."""
    settings = presets["standard"] | presets[preset]
    if synthetic:
        settings |= presets["phantom"]
    settings |= {name: value for name, value in overrides.items() if value is not None}
    for name, value in settings.items():
        if _is_too_small(name, value):
            raise UserError(f"{name} is too small at {value}. Raise it, or leave it to the preset.")
    return settings
