"""`tf.strings`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.string_conversion import as_string as as_string
from feedline.compat.tensorflow._ops.string_conversion import format_ as _format
from feedline.compat.tensorflow._ops.string_conversion import to_number as to_number
from feedline.compat.tensorflow._ops.string_joins import join as join
from feedline.compat.tensorflow._ops.string_joins import ngrams as ngrams
from feedline.compat.tensorflow._ops.string_joins import reduce_join as reduce_join
from feedline.compat.tensorflow._ops.strings import bytes_split as bytes_split
from feedline.compat.tensorflow._ops.strings import length as length
from feedline.compat.tensorflow._ops.strings import lower as lower
from feedline.compat.tensorflow._ops.strings import regex_full_match as regex_full_match
from feedline.compat.tensorflow._ops.strings import regex_replace as regex_replace
from feedline.compat.tensorflow._ops.strings import split as split
from feedline.compat.tensorflow._ops.strings import strip as strip
from feedline.compat.tensorflow._ops.strings import substr as substr
from feedline.compat.tensorflow._ops.strings import to_hash_bucket_fast as to_hash_bucket_fast
from feedline.compat.tensorflow._ops.strings import upper as upper
from feedline.compat.tensorflow._ops.unicode import unicode_decode as unicode_decode
from feedline.compat.tensorflow._ops.unicode import unicode_encode as unicode_encode
from feedline.compat.tensorflow._ops.unicode import unicode_split as unicode_split
from feedline.compat.tensorflow._ops.unicode import unicode_transcode as unicode_transcode

format = _format
__getattr__ = _missing_from("tf.strings")
