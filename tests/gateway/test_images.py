import pytest

from tests.support.pictures import halves, opened, phone_photo, saved
from wakeline.contracts.gateway import API


async def test_an_upload_is_prepared_and_served_as_an_image_behind_the_token(client, http):
    large = saved(halves((1000, 500)), "BMP")

    image = await client.put_image(large, "mock up.bmp")

    assert (image.name, image.media_type, image.width, image.height) == ("mock up.bmp", "image/png", 1000, 500)
    assert opened(await client.get_image(image.digest)).size == (1000, 500)
    served = (await http.get(f"{API}/images/{image.digest}")).headers
    assert (served["content-type"], served["x-content-type-options"]) == ("image/png", "nosniff")
    assert (await http.get(f"{API}/images/{image.digest}", headers={"Authorization": ""})).status_code == 401


async def test_no_other_blob_is_served_as_an_image(log, http):
    page = await log.put(b"<svg><script>alert(1)</script></svg>")

    assert (await http.get(f"{API}/images/{page}")).status_code == 404


@pytest.mark.parametrize(
    ("query", "content", "words"),
    [
        ("name=notes.png", b"text", "notes.png: it is not a PNG"),
        ("", phone_photo()[:300], "image: it is a JPEG file that is damaged"),
        ("nmae=a", phone_photo(), "unknown key 'nmae'"),
    ],
    ids=["text", "damaged", "unknown parameter"],
)
async def test_a_bad_upload_is_refused(http, query, content, words):
    reply = await http.post(f"{API}/images?{query}", content=content)

    assert reply.status_code == 422 and words in reply.json()["detail"]


async def test_images_are_not_dropped_from_a_request_that_has_no_use_for_them(client, http):
    image = await client.put_image(phone_photo(), "a.jpg")

    reply = await http.post(f"{API}/ask", json={"text": "status", "images": [image.model_dump()]})

    assert reply.status_code == 422 and "images go with a change or a question" in reply.json()["detail"]
