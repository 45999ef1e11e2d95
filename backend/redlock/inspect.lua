-- Returns the value of the hold, if there is one.
return {owner_token ~= '0' and value or nil}
