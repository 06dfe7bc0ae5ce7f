"""Real model files from the Hugging Face Hub, downloaded once."""

from tests.support.programs import TOOLS


def smollm_weights():
    """269 MB of BF16 weights."""
    folder = TOOLS / "SmolLM2-135M-Instruct"
    if not (folder / "model.safetensors").exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors", local_dir=folder)
    return folder / "model.safetensors"
