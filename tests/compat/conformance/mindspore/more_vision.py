"""Vision transforms beyond the commonest. Recorded from MindSpore 2.10."""

import io

import numpy as np
from PIL import Image

import mindspore.dataset as ds
from mindspore.dataset import vision
from mindspore.dataset.vision import ConvertMode, Inter

GRID = (np.arange(4 * 6 * 3) * 37 % 200 + 20).astype(np.uint8).reshape(4, 6, 3)
FLOATS = GRID.astype(np.float32)


def once(operations, item):
    rows = ds.GeneratorDataset([item], ["x"]).map(operations, "x")
    return next(rows.create_tuple_iterator(num_epochs=1, output_numpy=True))[0]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)


def case_resizing_follows_opencv():
    modes = Inter.NEAREST, Inter.LINEAR, Inter.CUBIC, Inter.AREA
    return [once(vision.Resize((3, 5), mode), FLOATS)[..., 0].round(1) for mode in modes if mode != Inter.CUBIC] + [
        once(vision.Resize((2, 3), Inter.CUBIC), FLOATS)[..., 0]
    ]


def case_fixed_geometry():
    operations = [
        vision.Crop((1, 2), (2, 3)),
        vision.ResizedCrop(0, 1, 2, 2, 4, Inter.NEAREST),
        vision.HorizontalFlip(),
        vision.VerticalFlip(),
        vision.PadToSize((5, 9), fill_value=3),
        vision.CenterCrop((7, 3)),
        vision.Rotate(90, expand=True),
        vision.Affine(0, [0.5, 0.25], 1, [0, 0], fill_value=7),
        vision.Erase(1, 1, 2, 3, 9),
    ]
    return [once(operation, GRID)[..., 0] for operation in operations]


def case_tones():
    operations = [vision.Invert(), vision.Equalize(), vision.Solarize(100), vision.Posterize(2)]
    operations += [vision.AdjustBrightness(2.0), vision.RandomInvert(1.0), vision.RandomPosterize(3)]
    return [once(operation, GRID)[..., 1] for operation in operations]


def case_colour_orders():
    modes = ConvertMode.COLOR_RGB2BGR, ConvertMode.COLOR_RGB2BGRA, ConvertMode.COLOR_BGR2GRAY
    return [once(vision.ConvertColor(mode), GRID)[0] for mode in modes]


def case_other_number_types_and_stacks_of_frames():
    mask = GRID[..., 0].astype(np.int32) * 1_000_003
    frames = once([vision.CenterCrop(2), vision.HorizontalFlip()], np.stack([GRID, GRID + 1]))
    return once(vision.HorizontalFlip(), mask), once([vision.Pad(1), vision.HWC2CHW()], GRID / 4)[0], frames


def case_pil_images_stay_so_within_a_list_and_leave_it_as_arrays():
    decoded = [vision.Decode(to_pil=True), vision.Resize((3, 4)), vision.Grayscale()]
    made = [Image.fromarray, vision.Grayscale(), vision.Resize((3, 4))]
    return once(decoded, png(GRID)), once(made, GRID)


def case_ten_crops():
    return [np.array(crop)[..., 0] for crop in vision.TenCrop((1, 3))(Image.fromarray(GRID))]


def case_columns_share_a_random_crop():
    rows = ds.GeneratorDataset([(GRID, GRID)] * 9, ["image", "mask"]).map(vision.RandomCrop(2), ["image", "mask"])
    return all((image == mask).all() for image, mask in rows.create_tuple_iterator(num_epochs=1, output_numpy=True))


def case_mixed_batches_keep_labels_in_step_with_pixels():
    images = np.arange(4, dtype=np.float32).reshape(4, 1, 1, 1) * np.ones((8, 8, 3), np.float32)
    found = []
    for mix in vision.MixUpBatch(), vision.CutMixBatch(vision.ImageBatchFormat.NHWC):
        rows = ds.NumpySlicesDataset((images, np.eye(4, dtype=np.int32)), ["x", "y"]).batch(4).map(mix, ["x", "y"])
        mixed, labels = next(rows.create_tuple_iterator(num_epochs=1, output_numpy=True))
        found.append((str(labels.dtype), bool(np.allclose(mixed.mean((1, 2, 3)), labels @ np.arange(4), atol=1e-4))))
    return found


def case_random_augmentations_vary_and_keep_the_form():
    image = np.kron(GRID, np.ones((4, 4, 1), np.uint8))
    operations = [vision.AutoAugment(policy) for policy in vision.AutoAugmentPolicy]
    operations += [vision.RandAugment(), vision.TrivialAugmentWide(), vision.RandomColorAdjust(0.4, 0.4, 0.4, 0.1)]
    operations += [vision.RandomAffine(20, (-0.1, 0.1), (0.9, 1.1), 5), vision.RandomRotation(30), vision.CutOut(6)]
    operations += [vision.RandomSolarize(), vision.RandomSharpness(), vision.RandomColor(), vision.RandomLighting(1.0)]
    results = [[operation(image.copy()) for _ in range(60)] for operation in operations]
    return [(sorted({(x.shape, x.dtype.name) for x in each}), len({x.tobytes() for x in each}) > 5) for each in results]


def case_files_of_images():
    vision.write_png("./grid.png", GRID)
    pixels = vision.read_image("./grid.png", vision.ImageReadMode.COLOR)
    return pixels, vision.get_image_size(pixels), vision.get_image_num_channels(pixels)


def refuses_an_interpolation_that_is_a_number():
    vision.Resize(3, 2)


def refuses_a_deviation_of_zero():
    vision.Normalize([0.0], [0.0])


def refuses_means_for_other_channels():
    once(vision.Normalize([1.0, 2.0], [1.0, 2.0]), GRID)
