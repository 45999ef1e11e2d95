-- Frees the lock if its value is ARGV[1]. Returns 1 if so.
if value ~= ARGV[1] then return 0 end
free()
return 1
