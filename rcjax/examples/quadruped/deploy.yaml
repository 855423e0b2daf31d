# The policy has the four hips first, then the thighs, and then the knees.
joint_ids_map: [0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]
step_dt: 0.02
# The gains are in the order of the model's motors, leg by leg.
stiffness: [16, 14, 12, 16, 14, 12, 16, 14, 12, 16, 14, 12]
damping: [0.5, 0.5, 0.4, 0.5, 0.5, 0.4, 0.5, 0.5, 0.4, 0.5, 0.5, 0.4]
default_joint_pos: [0, 0, 0, 0, 0.75, 0.75, 0.75, 0.75, -1.4, -1.4, -1.4, -1.4]

commands:
  base_velocity:
    ranges:
      lin_vel_x: [0.0, 0.8]
      lin_vel_y: [0.0, 0.0]
      ang_vel_z: [-0.6, 0.6]

actions:
  JointPositionAction:
    joint_names: [.*]
    scale: [0.15, 0.15, 0.15, 0.15, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3]
    offset: [0, 0, 0, 0, 0.75, 0.75, 0.75, 0.75, -1.4, -1.4, -1.4, -1.4]
    clip: null
    joint_ids: null

observations:
  base_ang_vel: {scale: [0.25, 0.25, 0.25], history_length: 1}
  projected_gravity: {history_length: 1}
  velocity_commands: {params: {command_name: base_velocity}, history_length: 1}
  joint_pos_rel: {history_length: 1}
  joint_vel_rel: {scale: 0.05, history_length: 1}
  last_action: {history_length: 1}
