"""The REST API: a table of endpoints, each with the model that it takes and the one that it gives."""

from wakeline.contracts import gateway as api
from wakeline.contracts.ask import Ask, Asked, NewFollowUp, NewProfile
from wakeline.contracts.gateway import DiscoveryPage
from wakeline.contracts.health import Health, HealthQuery
from wakeline.contracts.model import board
from wakeline.contracts.model import commands as model
from wakeline.gateway.audit import service as audit
from wakeline.gateway.memory import endpoints as memory
from wakeline.gateway.rest import (
    ask,
    batches,
    commands,
    evals,
    exchange,
    github,
    history,
    log,
    report,
    sessions,
    starting,
    tokens,
)
from wakeline.gateway.rest.endpoint import Endpoint

SESSION = "/sessions/{session_id}"
FOLLOW_UPS = SESSION + "/follow-ups"
DISCOVERY = SESSION + "/discoveries/{discovery_id}"
SANDBOX = "/sandboxes/{sandbox}"
ENDPOINTS = (
    Endpoint(
        "POST", "/sessions", "steer", api.NewSession, api.SessionView, starting.start, status=201, idempotent=True
    ),
    Endpoint("POST", "/checks", "steer", api.NewCheck, api.SessionView, starting.check, status=201, idempotent=True),
    Endpoint("GET", "/sessions", "read", api.SessionQuery, api.SessionPage, sessions.list_sessions),
    Endpoint("GET", SESSION, "read", api.NoInput, api.SessionView, sessions.get_session),
    Endpoint("POST", SESSION + "/resume", "steer", api.Resumption, api.SessionView, starting.resume),
    Endpoint(
        "POST", SESSION + "/fork", "steer", api.NewFork, api.SessionView, starting.fork, status=201, idempotent=True
    ),
    Endpoint(
        "POST", SESSION + "/sync", "steer", api.NewSync, api.SessionView, starting.sync, status=201, idempotent=True
    ),
    Endpoint(
        "POST", FOLLOW_UPS, "steer", NewFollowUp, api.SessionView, starting.follow_up, status=201, idempotent=True
    ),
    Endpoint("POST", SESSION + "/profile", "steer", NewProfile, api.Recorded, ask.change_profile),
    Endpoint("POST", "/ask", "steer", Ask, Asked, ask.ask, idempotent=True),
    commands.endpoint(SESSION + "/cancel", api.Cancellation, model.Cancel),
    commands.endpoint(SESSION + "/pause", api.Steering, model.Pause),
    commands.endpoint(SESSION + "/unpause", api.Steering, model.Unpause),
    commands.endpoint(SESSION + "/messages", api.NewMessage, model.SendMessage),
    commands.endpoint(SESSION + "/gates/{gate_id:path}/answer", api.Answer, model.AnswerGate),
    Endpoint("POST", SESSION + "/interventions", "steer", api.NewIntervention, api.Recorded, commands.intervene),
    commands.endpoint(DISCOVERY + "/accept", api.Signed, model.AcceptDiscovery),
    Endpoint("GET", "/discoveries", "read", api.DiscoveryQuery, DiscoveryPage, sessions.list_discoveries),
    Endpoint("GET", "/health", "read", HealthQuery, Health, sessions.get_health),
    Endpoint("GET", "/tasks", "read", api.TaskQuery, api.TaskPage, sessions.list_tasks),
    Endpoint("GET", "/tasks/{task}", "read", api.NoInput, api.TaskView, sessions.get_task),
    Endpoint("GET", "/approvals", "read", api.Listing, api.GatePage, sessions.list_approvals),
    Endpoint("GET", "/questions", "read", api.Listing, api.GatePage, sessions.list_questions),
    Endpoint("GET", "/sandboxes", "read", api.SandboxQuery, api.SandboxPage, sessions.list_sandboxes),
    Endpoint("GET", SANDBOX, "read", api.NoInput, api.SandboxDetail, sessions.get_sandbox),
    Endpoint("GET", SANDBOX + "/events", "read", api.HistoryQuery, api.EventPage, sessions.sandbox_events),
    Endpoint("POST", SANDBOX + "/messages", "steer", api.SandboxMessage, api.Recorded, commands.message_sandbox),
    Endpoint("POST", SANDBOX + "/fail", "steer", api.SandboxCancellation, api.Recorded, commands.fail_sandbox),
    *batches.ENDPOINTS,
    *report.ENDPOINTS,
    *log.ENDPOINTS,
    *evals.ENDPOINTS,
    *exchange.ENDPOINTS,
    *github.ENDPOINTS,
    *audit.ENDPOINTS,
    *history.ENDPOINTS,
    commands.endpoint("/tasks/{task}/edit", api.TaskEdit, board.EditTask),
    commands.endpoint("/tasks/{task}/link", api.Link, board.LinkTask),
    commands.endpoint("/tasks/{task}/unlink", api.Link, board.UnlinkTask),
    commands.endpoint("/tasks/{task}/comments", api.NewComment, board.CommentOnTask),
    commands.endpoint("/tasks/{task}/move", api.Move, board.MoveTask),
    *memory.ENDPOINTS,
    *tokens.ENDPOINTS,
)
