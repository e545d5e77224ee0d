"""Drop-in replacements for the data APIs of other frameworks, as thin fronts on the one engine."""

from feedline.compat._errors import FallbackError as FallbackError
from feedline.compat._errors import PipelineError as PipelineError
from feedline.compat._errors import Unsupported as Unsupported
from feedline.compat._run.activation import install as install
from feedline.compat._run.activation import uninstall as uninstall
from feedline.compat._run.reporting import report as report
