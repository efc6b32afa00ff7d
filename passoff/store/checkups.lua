-- Looking at one job.
local batch = require('batch')
local facts = require('facts')
local jobs = require('jobs')
local keys = require('keys')

local M = {}

function M.look(id, brief)
  local job, missing = jobs.asked_for(id)
  if not job then return missing end
  local found = facts.of(job)
  if brief then found.result, found.data = nil, nil end
  if job.state.waits and not brief then require('signals').add_facts(job, found) end
  return found
end

function M.outputs(uid, fields)
  return batch.call('HMGET', keys.steps .. uid, unpack(fields))
end

return M
