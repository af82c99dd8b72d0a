"""Image files, made as cameras and programs save them."""

from io import BytesIO

from PIL import ExifTags, Image

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)
CAMERA = "Camera 4711"


def halves(size=(80, 40), left=RED, right=BLUE, mode="RGB"):
    picture = Image.new(mode, size, left)
    picture.paste(Image.new(mode, size, right), (size[0] // 2, 0))
    return picture


def saved(picture, image_format="PNG", **options):
    picture.save(file := BytesIO(), image_format, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation], tags[ExifTags.Base.Model] = orientation, CAMERA
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (52.0, 31.0, 12.0)}
    return tags.tobytes()


def phone_photo(image_format="JPEG", size=(80, 40), **options):
    """`halves`, stored on its side."""
    return saved(halves(size).transpose(Image.Transpose.ROTATE_90), image_format, exif=exif(6), **options)


def opened(content):
    return Image.open(BytesIO(content))
