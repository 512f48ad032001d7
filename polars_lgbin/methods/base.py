"""What all methods of a Binner share."""

from polars_lgbin.model.frame_model import FrameModel


class Base:
    def __init__(self, model: FrameModel) -> None:
        if not isinstance(model, FrameModel):
            raise TypeError("get a Binner from `fit`, `Binner.load` or `Binner.from_bounds`")
        self._model = model
