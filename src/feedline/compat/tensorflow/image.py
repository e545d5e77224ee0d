"""`tf.image`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._image.augmenting import random_brightness as random_brightness
from feedline.compat.tensorflow._image.augmenting import random_contrast as random_contrast
from feedline.compat.tensorflow._image.augmenting import random_crop as random_crop
from feedline.compat.tensorflow._image.augmenting import random_flip_left_right as random_flip_left_right
from feedline.compat.tensorflow._image.augmenting import random_flip_up_down as random_flip_up_down
from feedline.compat.tensorflow._image.augmenting import random_hue as random_hue
from feedline.compat.tensorflow._image.augmenting import random_jpeg_quality as random_jpeg_quality
from feedline.compat.tensorflow._image.augmenting import random_saturation as random_saturation
from feedline.compat.tensorflow._image.augmenting import sample_distorted_bounding_box as sample_distorted_bounding_box
from feedline.compat.tensorflow._image.augmenting import stateless_random_brightness as stateless_random_brightness
from feedline.compat.tensorflow._image.augmenting import stateless_random_contrast as stateless_random_contrast
from feedline.compat.tensorflow._image.augmenting import stateless_random_crop as stateless_random_crop
from feedline.compat.tensorflow._image.augmenting import (
    stateless_random_flip_left_right as stateless_random_flip_left_right,
)
from feedline.compat.tensorflow._image.augmenting import stateless_random_flip_up_down as stateless_random_flip_up_down
from feedline.compat.tensorflow._image.augmenting import stateless_random_hue as stateless_random_hue
from feedline.compat.tensorflow._image.augmenting import stateless_random_jpeg_quality as stateless_random_jpeg_quality
from feedline.compat.tensorflow._image.augmenting import stateless_random_saturation as stateless_random_saturation
from feedline.compat.tensorflow._image.augmenting import (
    stateless_sample_distorted_bounding_box as stateless_sample_distorted_bounding_box,
)
from feedline.compat.tensorflow._image.codecs import adjust_jpeg_quality as adjust_jpeg_quality
from feedline.compat.tensorflow._image.codecs import decode_and_crop_jpeg as decode_and_crop_jpeg
from feedline.compat.tensorflow._image.codecs import decode_bmp as decode_bmp
from feedline.compat.tensorflow._image.codecs import decode_gif as decode_gif
from feedline.compat.tensorflow._image.codecs import decode_image as decode_image
from feedline.compat.tensorflow._image.codecs import decode_jpeg as decode_jpeg
from feedline.compat.tensorflow._image.codecs import decode_png as decode_png
from feedline.compat.tensorflow._image.codecs import decode_webp as decode_webp
from feedline.compat.tensorflow._image.codecs import encode_jpeg as encode_jpeg
from feedline.compat.tensorflow._image.codecs import encode_png as encode_png
from feedline.compat.tensorflow._image.codecs import extract_jpeg_shape as extract_jpeg_shape
from feedline.compat.tensorflow._image.codecs import is_jpeg as is_jpeg
from feedline.compat.tensorflow._image.color import adjust_brightness as adjust_brightness
from feedline.compat.tensorflow._image.color import adjust_contrast as adjust_contrast
from feedline.compat.tensorflow._image.color import adjust_gamma as adjust_gamma
from feedline.compat.tensorflow._image.color import adjust_hue as adjust_hue
from feedline.compat.tensorflow._image.color import adjust_saturation as adjust_saturation
from feedline.compat.tensorflow._image.color import convert_image_dtype as convert_image_dtype
from feedline.compat.tensorflow._image.color import grayscale_to_rgb as grayscale_to_rgb
from feedline.compat.tensorflow._image.color import hsv_to_rgb as hsv_to_rgb
from feedline.compat.tensorflow._image.color import per_image_standardization as per_image_standardization
from feedline.compat.tensorflow._image.color import rgb_to_grayscale as rgb_to_grayscale
from feedline.compat.tensorflow._image.color import rgb_to_hsv as rgb_to_hsv
from feedline.compat.tensorflow._image.color import rgb_to_yiq as rgb_to_yiq
from feedline.compat.tensorflow._image.color import rgb_to_yuv as rgb_to_yuv
from feedline.compat.tensorflow._image.color import yiq_to_rgb as yiq_to_rgb
from feedline.compat.tensorflow._image.color import yuv_to_rgb as yuv_to_rgb
from feedline.compat.tensorflow._image.geometry import central_crop as central_crop
from feedline.compat.tensorflow._image.geometry import crop_and_resize as crop_and_resize
from feedline.compat.tensorflow._image.geometry import crop_to_bounding_box as crop_to_bounding_box
from feedline.compat.tensorflow._image.geometry import flip_left_right as flip_left_right
from feedline.compat.tensorflow._image.geometry import flip_up_down as flip_up_down
from feedline.compat.tensorflow._image.geometry import pad_to_bounding_box as pad_to_bounding_box
from feedline.compat.tensorflow._image.geometry import resize_with_crop_or_pad as resize_with_crop_or_pad
from feedline.compat.tensorflow._image.geometry import resize_with_pad as resize_with_pad
from feedline.compat.tensorflow._image.geometry import rot90 as rot90
from feedline.compat.tensorflow._image.geometry import transpose as transpose
from feedline.compat.tensorflow._image.resizing import ResizeMethod as ResizeMethod
from feedline.compat.tensorflow._image.resizing import resize as resize

__getattr__ = _missing_from("tf.image")
