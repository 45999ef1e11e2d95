package backend

// Bundled lets a test check the table against the backends themselves.
var Bundled = bundled
