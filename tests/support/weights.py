"""Small models in real formats, written by each format's own library."""

import gguf
import numpy
import onnx
from safetensors.numpy import save_file


def random_model(layers=6, rows=256, seed=None):
    """Tensors by name. Each layer has about `rows` KiB of 16-bit floats, and no two are of one size."""
    rng = numpy.random.default_rng(seed)
    return {f"layers.{n}.weight": rng.normal(0, 0.02, (rows + n, 512)).astype("float16") for n in range(layers)}


def trained_on(model):
    """A third of the numbers move by one step, up or down."""
    rng = numpy.random.default_rng()
    return {
        name: (tensor.view("int16") + rng.choice([-1, 0, 0, 0, 0, 1], tensor.shape).astype("int16")).view("float16")
        for name, tensor in model.items()
    }


def write_safetensors(path, model, note=""):
    save_file(model, path, metadata={"note": note})
    return path


def write_gguf(path, model, note="", alignment=None):
    writer = gguf.GGUFWriter(path, "llama")
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_description(f"A test. {note}")
    writer.add_token_list(["a", "bc", "日本"])
    writer.add_token_scores([0.5, 1.5, 2.5])
    for name, tensor in model.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_onnx(path, model, note=""):
    """The first tensor is a node's constant, the second lies in a subgraph, and the others are initializers."""
    first, second, *others = (onnx.numpy_helper.from_array(tensor, name) for name, tensor in model.items())
    branch = onnx.helper.make_graph([], "branch", [], [], [second])
    nodes = [
        onnx.helper.make_node("Constant", [], ["c"], value=first, doc_string=note),
        onnx.helper.make_node("If", ["c"], ["out"], then_branch=branch),
    ]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "model", [], [], others)), path)
    return path


FORMATS = {"safetensors": write_safetensors, "gguf": write_gguf, "onnx": write_onnx}
