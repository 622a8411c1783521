-- server names the process and its history. run_id changes with a restart or
-- another server. master_replid2 changes with each promotion, which catches a
-- primary that was demoted and came back.
local function server()
  return string.match(redis.call('INFO', 'server'), 'run_id:(%w+)') .. ':' ..
    (string.match(redis.call('INFO', 'replication'), 'master_replid2:(%w+)') or '')
end

