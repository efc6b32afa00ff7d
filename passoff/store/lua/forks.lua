-- A map's forks are jobs that pull items from their parent's list. The parent is `deferred` until they are done.
-- The parent's `map` says which map is running: its `round` of forks, `key`, `count`, `base` step and `forks`.
local function fork_id(parent, number)
  return table.concat({parent.id, parent.round, number}, '-')
end

-- The parent, if it is still waiting for this fork.
local function parent_of(fork)
  local parent = load(fork.parent)
  return parent and parent.status == 'deferred' and parent.round == fork.round and parent
end

-- Forks that are running are left to find out for themselves, unless they are to be stopped.
local function close_forks(parent, status)
  for number = 0, parent.map.forks - 1 do
    local fork = load(fork_id(parent, number))
    if fork and not ENDED[fork.status] and (fork.status ~= 'started' or status == 'canceled') then
      revoke(fork)
      conclude(fork, status)
    end
  end
  call('DEL', key.map .. parent.id, key.later .. parent.id)
  parent.map = nil
end

-- Ends a job from outside. A parent takes its forks with it, and a fork its parent.
local function abort(job, status, result, problem)
  if job.map then close_forks(job, 'canceled') end
  conclude(job, status, result, problem)
  local parent = job.parent and parent_of(job)
  if parent then
    vacate(parent)
    abort(parent, status, result, problem)
  end
end

-- A job's record was deleted with RQ's own tools. If it was a fork, its parent would wait for ever.
local function vanished(id)
  local parent_id, round = string.match(id, '^(%x+)%-(%d+)%-%d+$')
  local parent = parent_id and parent_of({parent = parent_id, round = tonumber(round)})
  if parent then
    vacate(parent)
    abort(parent, 'canceled')
  end
end

local function show_step(parent, step)
  local meta = call('HGET', key.job .. parent.id, 'meta')
  local shown, rest = string.match(meta, '^{"current_step":%s*(%d+),%s*"updated_at":%s*"[^"]*"(.*)$')
  if not shown or step <= tonumber(shown) then return end
  local head = string.format('{"current_step":%d,"updated_at":"%sZ"', step, string.sub(stamp(), 1, 23))
  call('HSET', key.job .. parent.id, 'meta', head .. rest)
  announce(channel.changes, parent.id)
end

local function resume(parent, done, failure)
  local steps = key.steps .. parent.id
  call('HSET', steps, 'mapped:' .. parent.map.key, done)
  if failure then call('HSET', steps, 'failed:' .. parent.map.key, failure) end
  close_forks(parent, 'finished')
  vacate(parent)
  enqueue(parent)
end

-- What became of the fork's item: a `value`, an `error`, or a `wait` for its next try, which any fork may take.
local function settle_item(fork, parent, outcome)
  local map, state, items, item = parent.map, key.map .. parent.id, key.items .. parent.id, fork.item
  local done = tonumber(call('HGET', items, map.key .. ':done')) or 0
  fork.item, fork.crashes, fork.own_crashes, fork.timeouts = nil, nil, nil, nil
  if outcome.note then note(parent, outcome.note) end
  if outcome.wait then
    call('ZADD', key.later .. parent.id, now + outcome.wait + 1, item)
    if outcome.tries then call('HSET', state, 'tries:' .. item, outcome.tries) end
  elseif outcome.error and not map.collect then
    call('HSETNX', state, 'failure', outcome.error)
  else
    done = done + 1
    call('HSET', items, map.key .. ':r' .. item, outcome.value or '!' .. outcome.error, map.key .. ':done', done)
    show_step(parent, map.base + done)
  end
  -- After a failure the items in flight are still recorded, so that a retry does not repeat them.
  if call('HINCRBY', state, 'busy', -1) == 0 then
    local failure = call('HGET', state, 'failure')
    if failure or done == map.count then resume(parent, done, failure) end
  end
end

-- A job has crashed or timed out once too often. In a fork that is its item's failure, and the fork goes on.
local function give_up(job, result, message)
  local parent = job.item and parent_of(job)
  if not parent then return abort(job, 'failed', result, problem_of(message)) end
  local failure = cjson.encode({types = {'passoff.errors:Fail'}, text = message, args = {message}, item = job.item})
  settle_item(job, parent, {error = failure, note = 'Item ' .. job.item .. ': ' .. message})
  job.alone = nil
  if parent.map then enqueue(job) else conclude(job, 'finished') end
end
