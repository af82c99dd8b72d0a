"""The routes under /memory."""

from wakeline.contracts import memory_api as api
from wakeline.contracts.gateway import NoInput, Recorded
from wakeline.contracts.memory import PatternDraft
from wakeline.contracts.remembered import Bullet, Memory, Pattern
from wakeline.gateway.memory import handlers
from wakeline.gateway.rest.endpoint import Endpoint

CONTEXT = "/memory/tasks/{task_id:path}/context"
PATTERN = "/memory/patterns/{pattern_id}"
MEMORY = "/memory/memories/{memory_id}"
ENDPOINTS = (
    Endpoint("POST", "/memory/store", api.NewTask, api.Stored, handlers.store_task, status=201),
    Endpoint("POST", "/memory/search", api.TaskSearch, api.FoundTasks, handlers.search_tasks),
    Endpoint("GET", CONTEXT, api.ContextQuery, api.TaskContext, handlers.task_context),
    Endpoint("POST", CONTEXT + "/apply", api.ContextToApply, Recorded, handlers.apply_context),
    Endpoint("POST", "/memory/complete-task", api.Completion, api.Learnt, handlers.complete_task),
    Endpoint("GET", "/memory/patterns", api.PatternQuery, api.Patterns, handlers.list_patterns),
    Endpoint("POST", "/memory/patterns/preview", api.Sampling, PatternDraft, handlers.preview_pattern),
    Endpoint("POST", "/memory/patterns/extract", api.Extraction, api.Extracted, handlers.extract_pattern, status=201),
    Endpoint("POST", PATTERN + "/feedback", api.Feedback, api.FeedbackRecorded, handlers.rate_pattern),
    Endpoint("POST", PATTERN + "/edit", api.PatternEdit, Pattern, handlers.edit_pattern),
    Endpoint("GET", "/memory/memories", api.MemoryQuery, api.MemoryPage, handlers.list_memories),
    Endpoint("POST", "/memory/memories", api.NewLesson, Memory, handlers.add_lesson, status=201),
    Endpoint("GET", MEMORY, NoInput, Memory, handlers.get_memory),
    Endpoint("POST", MEMORY + "/edit", api.MemoryEdit, Memory, handlers.edit_memory),
    Endpoint("GET", "/memory/playbook", api.PlaybookQuery, api.Playbook, handlers.get_playbook),
    Endpoint("GET", "/memory/playbook/markdown", api.Scoped, api.Markdown, handlers.export_playbook),
    Endpoint("POST", "/memory/playbook/{bullet_id}/edit", api.BulletEdit, Bullet, handlers.edit_bullet),
    Endpoint("GET", "/memory/insights", api.Scoped, api.Insights, handlers.get_insights),
    Endpoint("GET", "/memory/reflections", api.ReflectionQuery, api.Reflections, handlers.list_reflections),
    Endpoint("GET", "/memory/projects", NoInput, api.Projects, handlers.list_projects),
)
