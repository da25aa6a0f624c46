"""A model in words."""

from tiercel.models.model import Model


def describe_model(model: Model) -> dict[str, str]:
    constants = model.constants
    weights = [each.weight for each in model.weights.values()]
    parameters = sum(array.size for each in model.weights.values() for array in each)
    return {
        "network": f"{model.name}, {len(model.graph.layers)} layers",
        "weights": f"{parameters / 1e6:.2f} million, stored as {weights[0].dtype}",
        "work": f"{model.multiplications / 1e9:.2f} billion multiplications a frame",
        "precisions": ", ".join(model.precisions),
        "patches": f"template {constants.template_size}, search {constants.search_size}",
        "score map": f"{model.map_size}x{model.map_size}, stride {constants.stride}",
        "anchors": ", ".join(f"{width:g}x{height:g}" for width, height in constants.anchors),
        "tracking": (
            f"penalty_k {constants.penalty_k:g}, window {constants.window:g}, lr {constants.lr:g}"
        ),
    }
