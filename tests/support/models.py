"""Real model files from the Hugging Face Hub, downloaded once."""

from tests.support.programs import TOOLS


def smollm_weights(name="SmolLM2-135M-Instruct"):
    """269 MB of BF16 weights."""
    folder = TOOLS / name
    if not (folder / "model.safetensors").exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download(f"HuggingFaceTB/{name}", "model.safetensors", local_dir=folder)
    return folder / "model.safetensors"
