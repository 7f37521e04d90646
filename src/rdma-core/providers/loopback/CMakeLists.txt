rdma_provider(loopback
  cq.c
  loopback.c
  qp.c
  recv.c
  send.c
  )
