SELECT seq, time, session_id AS batch_id, type, data ->> 'item_id' AS item_id, data
FROM batch
WHERE type IN (
    'BATCH_ITEM_ADDED', 'BATCH_ITEM_CHANGED', 'BATCH_ITEM_REMOVED', 'BATCH_ITEM_STARTED', 'BATCH_ITEM_STOPPED'
)
