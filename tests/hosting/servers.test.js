// These share their servers, which take longer to start than the tests do to run.
import "./pools.js";
import "./health.js";
