export * from "fencepost";
