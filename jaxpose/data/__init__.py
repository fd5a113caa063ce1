"""The parameters that jaxpose ships. CREDITS.md says what they were trained on."""

from pathlib import Path

SHIPPED_MODELS = {
    name: Path(__file__).with_name(f"{name}.safetensors") for name in ("default", "lite")
}
SYNTHETIC_FACES = Path(__file__).with_name("synthetic-faces.safetensors")
CASCADE = Path(__file__).with_name("cascade.safetensors")
