"""The policies published in "AutoAugment: Learning Augmentation Policies from Data" (Cubuk et al., 2019).

An entry is a change, its probability in tenths, and its level from 0 to 9.
"""

POLICIES = {
    "imagenet": """
        posterize:4:8 rotate:6:9, solarize:6:5 stretch:6:, equalize:8: equalize:6:,
        posterize:6:7 posterize:6:6, equalize:4: solarize:2:4, equalize:4: rotate:8:8,
        solarize:6:3 equalize:6:, posterize:8:5 equalize:10:, rotate:2:3 solarize:6:8,
        equalize:6: posterize:4:6, rotate:8:8 color:4:0, rotate:4:9 equalize:6:,
        equalize:0: equalize:8:, invert:6: equalize:10:, color:6:4 contrast:10:8,
        rotate:8:8 color:10:2, color:8:8 solarize:8:7, sharpness:4:7 invert:6:,
        shear_x:6:5 equalize:10:, color:4:0 equalize:6:, equalize:4: solarize:2:4,
        solarize:6:5 stretch:6:, invert:6: equalize:10:, color:6:4 contrast:10:8,
        equalize:8: equalize:6:
    """,
    "cifar10": """
        invert:1: contrast:2:6, rotate:7:2 shift_x:3:9, sharpness:8:1 sharpness:9:3,
        shear_y:5:8 shift_y:7:9, stretch:5: equalize:9:, shear_y:2:7 posterize:3:7,
        color:4:3 brightness:6:7, sharpness:3:9 brightness:7:9, equalize:6: equalize:5:,
        contrast:6:7 sharpness:6:5, color:7:7 shift_x:5:8, equalize:3: stretch:4:,
        shift_y:4:3 sharpness:2:6, brightness:9:6 color:2:8, solarize:5:2 invert:0:,
        equalize:2: stretch:6:, equalize:2: equalize:6:, color:9:9 equalize:6:,
        stretch:8: solarize:2:8, brightness:1:3 color:7:0, solarize:4:5 stretch:9:,
        shift_y:9:9 shift_y:7:9, stretch:9: solarize:8:3, equalize:8: invert:1:,
        shift_y:7:9 stretch:9:
    """,
    "svhn": """
        shear_x:9:4 invert:2:, shear_y:9:8 invert:7:, equalize:6: solarize:6:6,
        invert:9: equalize:6:, equalize:6: rotate:9:3, shear_x:9:4 stretch:8:,
        shear_y:9:8 invert:4:, shear_y:9:5 solarize:2:6, invert:9: stretch:8:,
        equalize:6: rotate:9:3, shear_x:9:4 solarize:3:3, shear_y:8:8 invert:7:,
        equalize:9: shift_y:6:6, invert:9: equalize:6:, contrast:3:3 rotate:8:4,
        invert:8: shift_y:0:2, shear_y:7:6 solarize:4:8, invert:6: rotate:8:4,
        shear_y:3:7 shift_x:9:3, shear_x:1:6 invert:6:, solarize:7:2 shift_y:6:7,
        shear_y:8:4 invert:8:, shear_x:7:9 shift_y:8:3, shear_y:8:5 stretch:7:,
        shear_x:7:2 invert:1:
    """,
}
