"""SiamRPN++ on the KV260: the crop core, then the DPU on both sides of the correlation core."""

import cv2
import numpy as np

from tiercel.executors.kv260.board import open_board
from tiercel.models.dpu_network import open_dpu_network
from tiercel.models.model import Array, Model
from tiercel.tracking.batch import Batch
from tiercel.tracking.kv260_correlation import correlator_of, require_fit, try_correlation
from tiercel.tracking.kv260_crop import Order, cropper_of, try_crop
from tiercel.tracking.patches import greyed
from tiercel.tracking.searcher import CpuSearcher, Cut, Kernels


class Kv260Searcher(CpuSearcher):
    """Its stages are preprocess, backbone, correlation and head."""

    def __init__(self, model: Model, executor: str, dpu_folder: str) -> None:
        require_fit(model)
        board = open_board(executor)
        try_crop(board)
        try_correlation(board)
        super().__init__(open_dpu_network(model, executor, dpu_folder, correlator_of(board)))
        self._cropper = cropper_of(board)

    async def search(self, batch: Batch, cut: Cut, kernels: Kernels) -> tuple[Array, Array]:
        size = self.network.constants.search_size
        order = Order.square(batch.pixels, cut.center, cut.spacing, size, cut.fill)
        (wide,) = await self._cropper.cut_in_batch(batch, order)
        patch = np.asarray(cv2.cvtColor(wide, cv2.COLOR_BGRA2BGR), np.uint8)
        patch = greyed(patch) if cut.greyed else patch
        batch.clock.lap("preprocess")
        return self.network.search(patch, kernels, batch.clock)
