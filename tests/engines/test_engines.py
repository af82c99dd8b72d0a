def test_the_base_image_runs_python_and_git(engine, base_image):
    command = ["bash", "-c", "python3 -c 'import ctypes, ssl; print(6 * 7)' && git --version"]
    assert engine.containers.run(base_image, command, network_mode="none", remove=True).startswith(b"42\ngit version")


def test_the_api_server_answers(api_server):
    assert api_server.request("GET", "/api/v1/namespaces/kube-system").is_success
