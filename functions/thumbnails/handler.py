"""An image in, several sizes out. Its requirements.txt gives it an image of its own, the only one with Pillow."""

import io
from typing import Annotated

from PIL import Image, ImageOps
from pydantic import BaseModel, Field

from passoff import Context, Fail, Upload, function

# A small file can claim to be a huge picture. This many pixels fit the container's memory in every slot.
MOST_PIXELS = 50_000_000
FORMATS = ["JPEG", "PNG", "WEBP", "GIF"]


class Picture(BaseModel):
    image: Upload = Field(description="JPEG, PNG, WebP or GIF.")
    sizes: list[Annotated[int, Field(ge=16, le=2048)]] | None = Field(
        None, max_length=10, description="The longest side of each, in pixels. By default 64, 256 and 1024."
    )


def shrink(ctx: Context, upload: Upload, size: int) -> str:
    try:
        with upload.open() as file, Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (size, size))
            is_clear = image.has_transparency_data
            # First, since palette images cannot be scaled smoothly.
            small = image.convert("RGBA" if is_clear else "RGB")
    except Image.DecompressionBombError:
        raise Fail(f"The image has more than {MOST_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise Fail("That file is not a whole JPEG, PNG, WebP or GIF image.") from error
    small.thumbnail((size, size))
    small = ImageOps.exif_transpose(small)
    # The metadata goes, and with it the place at which a photo was taken.
    small.info = {}
    small.save(output := io.BytesIO(), "PNG" if is_clear else "JPEG", quality=85)
    return ctx.save(f"thumbnail-{size}.{'png' if is_clear else 'jpg'}", output.getvalue())


@function(public=True, memory="1g", cpus=1, slots=2, max_body=25 * 1024 * 1024, keep=86400)
def thumbnails(form: Picture, ctx: Context) -> dict[str, str]:
    """Make thumbnails of an image."""
    sizes = sorted(set(form.sizes or [64, 256, 1024]))
    ctx.progress(total=len(sizes))
    return {str(size): ctx.step(f"Making the {size} px thumbnail", shrink, ctx, form.image, size) for size in sizes}
