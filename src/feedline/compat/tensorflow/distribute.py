"""`tf.distribute`: what an input function is told about its place."""

from dataclasses import dataclass

from feedline.compat.tensorflow._graph.failures import missing_from


@dataclass(frozen=True)
class InputContext:
    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        size, rest = divmod(global_batch_size, self.num_replicas_in_sync)
        if rest:
            raise ValueError(
                f"a global batch of {global_batch_size} cannot be divided among {self.num_replicas_in_sync} replicas"
            )
        return size


__getattr__ = missing_from("tf.distribute")
