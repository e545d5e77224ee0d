"""Drop-in replacements for the data APIs of other frameworks, as thin fronts on the one engine."""

from feedline.compat._errors import PipelineError as PipelineError
from feedline.compat._errors import Unsupported as Unsupported
