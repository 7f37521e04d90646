rdma_man_pages(
  rdma_loopback.7
)
