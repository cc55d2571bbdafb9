"""Pictures that the tests draw, and files of them as phones and other programs save them."""

import base64
import io
import struct
import zlib

from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageStat

_ORIENTATION, _MAKE = 0x0112, 0x010F
_STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


def shape(name, colour, size=(640, 480)):
    image = Image.new("RGB", size, "white")
    corners = {"circle": 200, "square": 4, "triangle": 3}[name]
    circle = (size[0] / 2, size[1] / 2, min(size) * 0.4)
    ImageDraw.Draw(image).regular_polygon(circle, corners, fill=colour)
    return image


def word(text, size=(640, 480), colour="black"):
    image = Image.new("RGB", size, "white")
    font = ImageFont.load_default(size[0] // 6)
    ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), text, colour, font, anchor="mm")
    return image


def corner(size):
    """White with a black top left corner, which shows any turn or flip."""
    image = Image.new("RGB", size, "white")
    image.paste("black", (0, 0, size[0] // 2, size[1] // 2))
    return image


def saved(image, kind="JPEG", orientation=1, **options):
    """The file. With an orientation its pixels lie as a camera's do, and EXIF says so."""
    if orientation != 1:
        options["exif"] = Image.Exif()
        options["exif"].update({_ORIENTATION: orientation, _MAKE: "Telltale"})
        image = image.transpose(_STORED_AS[orientation])
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_url(file):
    return f"data:image/jpeg;base64,{base64.b64encode(file).decode()}"


def sound_files():
    """Files of `corner`, each with the size that it is to come out at."""
    small = corner((300, 200))
    clear = Image.new("RGBA", small.size)
    clear.putalpha(ImageChops.invert(small.convert("L")))
    deep = small.convert("I").point(lambda value: value * 256 + 255).convert("I;16")
    files = {
        "with a video after it": saved(small) + b"\0\0\0\x18ftypmp42" + bytes(999),
        "with a second picture": saved(small, "MPO", 6, save_all=True, append_images=[small]),
        "progressive": saved(small, progressive=True),
        "CMYK": saved(small.convert("CMYK")),
        "transparent": saved(clear, "PNG"),
        "16 bits": saved(deep, "PNG"),
        "GIF": saved(small, "GIF"),
        "lossy WebP": saved(small, "WEBP"),
        "lossless WebP": saved(small, "WEBP", lossless=True),
    }
    for kind in ("JPEG", "PNG", "WEBP"):
        files |= {f"{kind} {turn}": saved(small, kind, turn) for turn in _STORED_AS}
    photo = saved(corner((3000, 4000)), orientation=6)
    sized = {name: (file, small.size) for name, file in files.items()}
    return sized | {"12 megapixels": (photo, (768, 1024))}


def check_corner(url, size, name):
    """The data URL holds `corner`: upright, of this size, and without metadata."""
    file = base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))
    image = Image.open(io.BytesIO(file))
    assert (image.format, image.size, b"Telltale" in file) == ("JPEG", size, False), name
    difference = ImageChops.difference(image.convert("L"), corner(size).convert("L"))
    assert ImageStat.Stat(difference).mean[0] < 12, name


def wrong_files():
    """Files that are to be refused, each with the cause that the error is to name."""
    noise = Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 50)
    files = {kind: saved(noise, kind) for kind in ("JPEG", "PNG", "WEBP")}
    heading = b"IHDR" + struct.pack(">II", 30_000, 30_000) + files["PNG"][24:29]
    huge = files["PNG"][:12] + heading + struct.pack(">I", zlib.crc32(heading)) + files["PNG"][33:]
    return [
        *((file[: len(file) * 2 // 3], "damaged or cut short") for file in files.values()),
        *((file[:18], "damaged or cut short") for file in files.values()),
        (huge, "30,000 by 30,000 pixels, and the limit is 80 million"),
        (b"\0\0\0\x18ftypheic" + bytes(99), "HEIC.*Export it as a JPEG"),
        (b"<!doctype html>", "not a JPEG.*doctype"),
        (b"", "is empty"),
    ]
