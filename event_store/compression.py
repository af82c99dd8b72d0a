"""Compresses one event. Most are too short to repeat themselves, so zlib is first shown what events usually say."""

import zlib

USUAL = (
    b'"type":"agent.message","type":"agent.thinking","source":"conductor","source":"planner","source":"reviewer",'
    b'"role":"planner","role":"reviewer","model":"anthropic/claude-","model":"openai/gpt-","tool":"Read","tool":"Edit",'
    b'{"file_path":"","old_string":"","new_string":"{\\"file_path\\": \\"'
    b'"type":"agent.file_edited","path":"","status":"modified","added":1,"removed":0,"diff":"diff --git a/'
    b"\\nindex 100644\\n--- a/\\n+++ b/\\n@@ -"
    b'"type":"agent.model_requested","system":"","tools":"","messages":"","parameters":{}},'
    b'"type":"agent.model_replied","step":1,"role":"coder","model":"","text":"","tool_calls":[{"id":"call_",'
    b'"name":"Bash","arguments":"{\\"command\\": \\"\\"}","provider_fields":{}}],"provider_fields":{},"cut_off":false,'
    b'"usage":{"input_tokens":1,"output_tokens":1,"cache_read_tokens":0,"cache_write_tokens":0},"cost_usd":0.0'
    b'"type":"agent.tool_use","call_id":"","tool":"Bash","input":{"command":""},"workspace_id":"'
    b'"type":"agent.tool_completed","source":"workspace","causation_id":"","tool":"Bash","output":"\\n[Exit code 0]",'
    b'"is_error":false,"exit_code":0,"seconds":0.0,"workspace_id":"","tree":"","snapshot":null,'
    b'"snapshot":{"parent":"","tree":"","changes":""},"interrupted":false},"append_end":'
    b'"]\n{"seq":1,"id":"","version":1,"time":"20Z","session_id":"","stream":"/agent/.coder","stream_version":1,'
    b'"source":"coder","causation_id":"","data":{"agent_id":".coder","task_id":"'
)
"""Part of the store's format: an event that was compressed with it cannot be read with any other."""


def compress(content: bytes) -> bytes:
    compressor = zlib.compressobj(zdict=USUAL)
    return compressor.compress(content) + compressor.flush()


def decompress(stored: bytes) -> bytes:
    decompressor = zlib.decompressobj(zdict=USUAL)
    content = decompressor.decompress(stored)
    if not decompressor.eof:
        raise zlib.error("the data is cut short")
    return content
