-- What an attempt writes. Each operation returns false if the job is no longer the attempt's, and changes nothing.

-- An attempt numbers its writes, so that one sent twice or overtaken is not applied.
local function write(op)
  if not holds(op) then return false end
  local execution = key.execution .. op.id .. ':' .. op.execution
  if op.number <= (tonumber(call('HGET', execution, 'writes')) or 0) then return 'before' end
  call('HSET', execution, 'writes', op.number)
  if op.meta then call('HSET', key.job .. op.id, 'meta', op.meta) end
  if op.data then call('HSET', key.job .. op.id, 'passoff:data', op.data) end
  if op.steps then call('HSET', key.steps .. op.id, unpack(as_flat(op.steps))) end
  if op.log then call('RPUSH', key.log .. op.id, unpack(op.log)) end
  if op.meta or op.data then announce(channel.changes, op.id) end
  return true
end

function ops.record(op)
  return write(op) and true
end

function ops.look_up(op)
  return write(op) and {call('HGET', key.catalog, op.name)}
end

-- The memory that posts leave free is for accepted jobs, so only a full queue holds a submit up.
function ops.submit(op)
  if not write(op) then return false end
  local post = op.post
  if call('EXISTS', key.job .. post.job.id) == 0 then
    post.backlog, post.repeats = op.backlog, {}
    if not jobs_to_shed(post) then return 'full' end
    accept(post)
  end
  call('HSET', key.steps .. op.id, op.field, op.step)
  return true
end

-- An operation that ends the attempt and puts the job somewhere else.
local function leaving(go)
  return function(op)
    if not write(op) then return false end
    local job = load(op.id)
    vacate(job)
    if op.note then note(job, op.note) end
    go(job, op)
    return true
  end
end

local function count_work(job, counter)
  local worker = key.worker .. job.worker
  if call('EXISTS', worker) == 0 then return end
  call('HINCRBY', worker, counter, 1)
  call('HINCRBYFLOAT', worker, 'total_working_time', (now - job.started) / 1000)
end

ops.finish = leaving(function(job, op)
  count_work(job, 'successful_job_count')
  conclude(job, 'finished', op.result)
end)

ops.fail = leaving(function(job, op)
  job.culprits = op.culprits
  count_work(job, 'failed_job_count')
  abort(job, 'failed', op.result, op.problem)
end)

ops.pause = leaving(function(job, op)
  job.alone = nil
  schedule(job, now + op.wait + 1, op.why)
end)

ops.hand_back = leaving(function(job, op)
  job.alone = nil
  if op.to_the_back then job.ticket = nil end
  enqueue(job, op.why)
end)

-- The process that ran this job alone died.
function ops.crash(op)
  if not holds(op) then return false end
  crashed(load(op.id), op.cause, true)
  return true
end
