import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from memspan_viz.access import Access

TOKEN = "a-token-of-some-length"


async def greet(socket):
    await socket.accept()
    await socket.send_text("data")
    await socket.close()


def client(token, host):
    routes = [Route("/", lambda request: PlainTextResponse("data")), WebSocketRoute("/", greet)]
    return TestClient(Access(Starlette(routes=routes), token), headers={"host": host})


def opens_a_socket(visitor, **headers):
    try:
        with visitor.websocket_connect("/", headers=headers) as socket:
            return socket.receive_text() == "data"
    except WebSocketDisconnect:
        return False


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("127.0.0.1:8501", True),
        ("localhost:9000", True),
        ("[::1]:8501", True),
        ("127.0.0.1.rebound.example", False),
        ("[", False),
    ],
)
def test_without_a_token_only_this_machines_names_are_answered(host, allowed):
    visitor = client(None, host)
    assert (visitor.get("/").text == "data", opens_a_socket(visitor)) == (allowed, allowed)


def test_another_page_cannot_open_the_socket():
    visitor = client(None, "127.0.0.1:8501")
    assert opens_a_socket(visitor, origin="http://127.0.0.1:8501")
    assert not opens_a_socket(visitor, origin="http://127.0.0.1:3000")


def test_a_token_is_needed_for_pages_and_the_socket_and_leaves_the_address():
    visitor = client(TOKEN, "testserver")
    assert [visitor.get(url).status_code for url in ("/", "/?token=é")] == [401, 401]
    assert not opens_a_socket(visitor)
    assert 'name="turn" value="&quot;t1"' in visitor.get('/?turn="t1').text
    response = visitor.get(f"/?turn=t1&token={TOKEN}")
    assert (response.text, response.url.query) == ("data", b"turn=t1")
    assert opens_a_socket(visitor)


@pytest.mark.parametrize("token", ["", "short"])
def test_another_address_is_refused_without_a_real_token(folder, token):
    environment = {**folder.environment, "MEMSPAN_UI_TOKEN": token}
    done = folder.command("ui", "--no-open", "--host", "127.0.0.2", env=environment)
    assert done.returncode == 2
    assert "MEMSPAN_UI_TOKEN" in done.stderr
